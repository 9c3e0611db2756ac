import { Upload } from "lucide-react";
import { useEffect, useState } from "react";

/** The whole window takes files, and says so while some are dragged over it. */
export function DropZone({ onFiles }: { onFiles: (files: File[]) => void }) {
  const [depth, setDepth] = useState(0);
  useEffect(() => {
    function onDrag(event: DragEvent) {
      if (!event.dataTransfer?.types.includes("Files")) return;
      event.preventDefault();
      if (event.type === "dragenter") setDepth((entered) => entered + 1);
      if (event.type === "dragleave") setDepth((entered) => Math.max(0, entered - 1));
      if (event.type === "drop") {
        setDepth(0);
        onFiles([...event.dataTransfer.files]);
      }
    }
    const stop = new AbortController();
    for (const type of ["dragenter", "dragover", "dragleave", "drop"] as const) {
      window.addEventListener(type, onDrag, { signal: stop.signal });
    }
    return () => stop.abort();
  }, [onFiles]);
  return (
    depth > 0 && (
      <div className="drop-zone">
        <Upload className="emblem" /> Drop to import
      </div>
    )
  );
}
