"""The published method: step n against step n, by the mean cosine of each message to its nearest."""

import numpy as np

from context_time_machine.analysis.divergence.results import (
    AlignedStep,
    DivergenceResult,
    Row,
    message_diff_of,
)
from context_time_machine.analysis.divergence.summary import steps_of
from context_time_machine.analysis.local_models.embeddings import EmbeddingService
from context_time_machine.analysis.session.turn import Turn


def by_cosine(
    ids: tuple[str, str], a: list[Turn], b: list[Turn], embedder: EmbeddingService, threshold: float
) -> DivergenceResult:
    pairs = list(zip(a, b, strict=False))
    texts = list({message.content: None for pair in pairs for turn in pair for message in turn.messages})
    rows, vectors = {text: at for at, text in enumerate(texts)}, np.array(embedder.embed_batch(texts))
    scores = []
    for pair in pairs:
        ours, theirs = ([rows[message.content] for message in turn.messages] for turn in pair)
        nearest = (vectors[ours] @ vectors[theirs].T).max(axis=1) if ours and theirs else np.zeros(1)
        scores.append(round(float(nearest.clip(0, 1).mean()), 4))
    at = next((at for at, score in enumerate(scores) if score < threshold), None)
    found = [] if at is None else _rows(*pairs[at])
    step_a, step_b = (None, None) if at is None else (turn.turn_number for turn in pairs[at])
    return DivergenceResult(
        session_a_id=ids[0],
        session_b_id=ids[1],
        method="cosine",
        divergence_turn=step_a,
        divergence_turn_b=step_b,
        summary=f"No divergence: the mean cosine is never below {threshold}."
        if at is None
        else f"The runs part at {steps_of(step_a, step_b)}: the mean cosine is {scores[at]:.2f}.",
        similarity_scores=scores,
        aligned_steps=[
            AlignedStep(
                agent=one.agent_name, step_a=one.turn_number, step_b=other.turn_number, similarity=score
            )
            for (one, other), score in zip(pairs, scores, strict=True)
        ],
        message_diff=None if at is None else message_diff_of(found),
        rows=found,
        notes=[],
    )


def _rows(a: Turn, b: Turn) -> list[Row]:
    ours, theirs = ({message.content for message in turn.messages} for turn in (a, b))
    return [
        *(
            Row(change="only_a", place=said.role.value, position_a=at, text_a=said.content, text_b=None)
            for at, said in enumerate(a.messages)
            if said.content not in theirs
        ),
        *(
            Row(change="only_b", place=said.role.value, position_b=at, text_a=None, text_b=said.content)
            for at, said in enumerate(b.messages)
            if said.content not in ours
        ),
    ]
