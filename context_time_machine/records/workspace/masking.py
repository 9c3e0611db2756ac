"""Write snapshots again with more masked in their files' contents and names, for a record that is shared."""

from collections import deque
from collections.abc import Iterable, Iterator

from context_time_machine.records.masking.redaction import Redactor
from context_time_machine.records.workspace.copying import contents_first
from context_time_machine.records.workspace.objects import ObjectStore
from context_time_machine.records.workspace.trees import (
    MASKED,
    UNSTORED,
    TreeEntry,
    differences,
    read_tree,
    write_ignored,
    write_tree,
)


def texts_in(store: ObjectStore, trees: Iterable[str]) -> Iterator[str]:
    """Of each version of each text file."""
    for kind, name in contents_first(store, trees):
        if kind == "blob" and b"\0" not in (data := store.read(kind, name)):
            yield data.decode(errors="replace")


class SnapshotMasker:
    """The recorder has applied the built-in rules and its own patterns to contents, but not to names."""

    def __init__(self, source: ObjectStore, target: ObjectStore, contents: Redactor, names: Redactor) -> None:
        self._source, self._target = source, target
        self._contents, self._names = contents, names
        self._latest: str | None = None
        self._trees: dict[tuple[str, str], str] = {}
        self._blobs: dict[str, tuple[int, str]] = {}

    def masked(self, tree: str) -> str:
        """The name of the snapshot's masked form, which is then in the target."""
        # This refuses a snapshot that is deeper or larger than any that the recorder takes.
        deque(differences(self._source, self._latest, tree), 0)
        self._latest = tree
        return self._tree(tree, "")

    def _tree(self, tree: str, prefix: str) -> str:
        if (tree, prefix) not in self._trees:
            entries = {
                self._name(prefix, name): self._entry(prefix, name, entry)
                for name, entry in read_tree(self._source, tree).items()
            }
            self._trees[tree, prefix] = write_tree(self._target, entries)
        return self._trees[tree, prefix]

    def _entry(self, prefix: str, name: str, entry: TreeEntry) -> TreeEntry:
        # No command shows a repository's state, so nobody could read it before they share it.
        if name == ".git":
            return write_ignored(self._target)
        if entry.is_folder:
            return TreeEntry(entry.mode, self._tree(entry.id, f"{prefix}{name}/"))
        if not entry.is_stored:
            return TreeEntry(entry.mode, self._target.write("blob", self._source.read("blob", entry.id)))
        if entry.id not in self._blobs:
            flag, data = self._content(self._source.read("blob", entry.id))
            self._blobs[entry.id] = flag, self._target.write("blob", data)
        flag, blob = self._blobs[entry.id]
        return TreeEntry(entry.mode | flag, blob)

    def _content(self, data: bytes) -> tuple[int, bytes]:
        redactor = self._contents
        # Without its zeros, UTF-16 reads as text too.
        plain = data.replace(b"\0", b"")
        if not (redactor.may_know(data) or redactor.may_know(plain)):
            return 0, data
        text = data.decode(errors="surrogateescape")
        spans = redactor.spans(text, learns=False)
        if plain != data and (spans or redactor.spans(text.replace("\0", ""), learns=False)):
            # A mask would spoil a binary file.
            return UNSTORED, f"secret {redactor.fingerprint(text)}".encode()
        return (
            (MASKED, redactor.replace_exactly(text, spans).encode(errors="surrogateescape"))
            if spans
            else (0, data)
        )

    def _name(self, prefix: str, name: str) -> str:
        path, redactor = prefix + name, self._names
        if not redactor.may_match(path.encode(errors="surrogateescape")):
            return name
        # A pattern may be for a name, or for a stretch of a path.
        cut = len(prefix)
        in_path = [(max(0, start - cut), end - cut) for start, end in redactor.spans(path, learns=False)]
        masked = redactor.replace_exactly(name, [(start, end) for start, end in in_path if end > 0])
        return redactor.replace_exactly(masked, redactor.spans(masked, learns=False))
