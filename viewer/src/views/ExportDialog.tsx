import { useMutation } from "@tanstack/react-query";
import { useState } from "react";
import { server } from "../api/server";
import { Dialog, DialogActions } from "../components/Dialog";
import { Failure } from "../components/Notice";
import { plural } from "../format";
import { numberIn, type Route } from "../route";

const FORMATS = [
  { format: "html", suffix: "html", name: "HTML", purpose: "The timeline and every context. Opens offline." },
  {
    format: "markdown",
    suffix: "md",
    name: "Markdown",
    purpose: "A summary and this step, for a bug report.",
  },
  { format: "json", suffix: "json", name: "JSON", purpose: "The whole record, to load somewhere else." },
] as const;

export function ExportDialog({ id, route, onClose }: { id: string; route: Route; onClose: () => void }) {
  const [chosen, choose] = useState<(typeof FORMATS)[number]>(FORMATS[0]);
  const [patterns, setPatterns] = useState("");
  const [files, setFiles] = useState(false);
  const isWhole = chosen.format === "json";
  const facts = isWhole ? [] : route.params.getAll("fact");
  const download = useMutation({
    mutationFn: () =>
      server.export(id, {
        format: chosen.format,
        facts,
        step: isWhole ? undefined : numberIn(route.params, "step"),
        redact: patterns.split("\n").filter((line) => line.trim()),
        files,
      }),
    onSuccess(file) {
      const link = document.createElement("a");
      link.href = URL.createObjectURL(file);
      link.download = `${id}.${chosen.suffix}`;
      link.click();
      setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
      onClose();
    },
  });
  return (
    <Dialog title="Export this session" onClose={onClose}>
      <form action={() => download.mutate()}>
        <fieldset>
          <legend>Format</legend>
          {FORMATS.map((each) => (
            <label key={each.format} className="choice">
              <input type="radio" name="format" checked={each === chosen} onChange={() => choose(each)} />
              <span>
                <b>{each.name}</b> <span className="muted">{each.purpose}</span>
              </span>
            </label>
          ))}
        </fieldset>
        <label className="choice">
          <input type="checkbox" checked={files} onChange={() => setFiles(!files)} />
          {isWhole ? "Include every file of the workspace" : "Include what each step changed in the files"}
        </label>
        <label className="field">
          Also mask these regular expressions, one a line
          <textarea
            rows={3}
            value={patterns}
            placeholder="[\w.]+@example\.com"
            onChange={(event) => setPatterns(event.target.value)}
          />
        </label>
        <p className="muted">
          {facts.length > 0 && `It includes the ${plural(facts.length, "fact")} that you are tracking. `}
          {route.params.has("regex") && !isWhole && "It leaves out regular expressions. "}
          {route.params.has("limit") && "It has the run’s own contexts, not the simulated ones. "}
          Keys are masked already. The rest of the run’s text is not, so read it before you share it.
        </p>
        {download.error && <Failure error={download.error} />}
        <DialogActions
          label={download.isPending ? "Writing…" : "Download"}
          isBusy={download.isPending}
          onClose={onClose}
        />
      </form>
    </Dialog>
  );
}
