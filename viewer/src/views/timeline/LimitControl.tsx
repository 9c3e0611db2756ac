import { FlaskConical, X } from "lucide-react";
import { useState } from "react";
import { STRATEGIES, type Subject } from "../../api/types";
import { Dialog, DialogActions } from "../../components/Dialog";
import { count } from "../../format";
import { change, NO_PASSAGE } from "../../route";

export function LimitControl({ subject: { limit, strategy } }: { subject: Subject }) {
  const [isOpen, setOpen] = useState(false);
  function submit(form: FormData) {
    change({ ...NO_PASSAGE, limit: Number(form.get("limit")), strategy: String(form.get("strategy")) });
    setOpen(false);
  }
  return (
    <>
      <button type="button" className={limit ? "simulating" : "quiet"} onClick={() => setOpen(true)}>
        <FlaskConical /> {limit ? `Simulating a limit of ${count(limit)}` : "Simulate a limit"}
      </button>
      {limit && (
        <button
          type="button"
          className="quiet icon"
          aria-label="Stop simulating"
          title="Stop simulating"
          onClick={() => change({ ...NO_PASSAGE, limit: null, strategy: null })}
        >
          <X />
        </button>
      )}
      {isOpen && (
        <Dialog title="Simulate a limit" onClose={() => setOpen(false)}>
          <form action={submit}>
            <p className="muted">
              See what each context would have lost in a smaller window. No model is called.
            </p>
            <label className="field">
              Limit, in tokens
              <input name="limit" type="number" min={1} max={1e12} defaultValue={limit} required />
            </label>
            <label className="field">
              Strategy
              <select name="strategy" defaultValue={strategy}>
                <option value="">The model’s usual one</option>
                {STRATEGIES.map((name) => (
                  <option key={name}>{name}</option>
                ))}
              </select>
            </label>
            <DialogActions label="Simulate" isBusy={false} onClose={() => setOpen(false)} />
          </form>
        </Dialog>
      )}
    </>
  );
}
