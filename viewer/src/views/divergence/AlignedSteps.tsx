import type { AlignedStep, DivergencePanel } from "../../api/types";
import { VirtualList } from "../../components/VirtualList";

interface Props {
  panel: DivergencePanel;
  place: number;
  travel: (place: number) => void;
}

export function AlignedSteps({ panel, place, travel }: Props) {
  const pairs = panel.aligned_steps;
  return (
    <div className="steps">
      <div className="pair heading" aria-hidden>
        <span className="number">A</span>
        <span className="number">B</span>
        <span>Contexts</span>
      </div>
      <VirtualList
        role="listbox"
        tabIndex={0}
        aria-label="Aligned steps"
        aria-activedescendant={`pair-${place}`}
        count={pairs.length}
        rowHeight={30}
        isEven
        target={{ row: place, align: "near" }}
      >
        {(row) => {
          const pair = pairs[row];
          return (
            pair && (
              // biome-ignore lint/a11y: the list has the focus and the keys, and names this row as active.
              <div
                id={`pair-${row}`}
                className="pair option"
                role="option"
                aria-selected={row === place}
                title={`Agent ${pair.agent}`}
                onClick={() => travel(row)}
              >
                <span className="number">{pair.step_a ?? "–"}</span>
                <span className="number">{pair.step_b ?? "–"}</span>
                <Likeness pair={pair} />
                {pair.step_a !== null && pair.step_a === panel.step_a ? (
                  <span className="tag bad">they part</span>
                ) : (
                  pair.step_a !== null &&
                  pair.step_a === panel.action_step && <span className="tag caution">calls differ</span>
                )}
              </div>
            )
          );
        }}
      </VirtualList>
    </div>
  );
}

function Likeness({ pair: { similarity, step_a } }: { pair: AlignedStep }) {
  if (similarity === null) return <span className="muted">only in {step_a === null ? "B" : "A"}</span>;
  if (similarity >= 1) return <span className="muted">= same</span>;
  return <span>≠ {Math.floor(similarity * 100)}% alike</span>;
}
