import { Play, Undo2 } from "lucide-react";
import type { DraftPanel } from "../../api/types";
import { Failure, Notice, Sentence } from "../../components/Notice";
import { forThisPage } from "./advice";
import type { LabelledEdit, Options } from "./draft";

interface Props {
  step: number;
  panel?: DraftPanel;
  edits: LabelledEdit[];
  options: Options;
  isReady: boolean;
  error: Error | null;
  onOptions: (options: Options) => void;
  onRemove: (at: number) => void;
  onStart: () => void;
}

export function Launch({ step, panel, edits, options, isReady, error, onOptions, onRemove, onStart }: Props) {
  const set = (changes: Options) => onOptions({ ...options, ...changes });
  const isDirect = !panel?.has_command || Boolean(options.direct || options.provider);
  const flag = (name: "trust" | "allow_masks", label: string) => (
    <label className="choice">
      <input
        type="checkbox"
        checked={options[name] ?? false}
        onChange={() => set({ [name]: !options[name] })}
      />
      {label}
    </label>
  );
  const text = (name: "base_url" | "name", label: string, placeholder: string) => (
    <label className="field">
      {label}
      <input
        value={options[name] ?? ""}
        placeholder={placeholder}
        onChange={(event) => set({ [name]: event.target.value || undefined })}
      />
    </label>
  );
  return (
    <aside className="launch" aria-label="Edits and options">
      <div className="scroller">
        <h2>Edits</h2>
        {edits.length === 0 && (
          <p className="muted">
            None yet. An edit holds for every later request of this agent. With none, the fork only asks
            again.
          </p>
        )}
        {edits.map(({ label }, at) => (
          <div key={at} className="line edit">
            <code className="clipped" title={label}>
              {label}
            </code>
            <button
              type="button"
              className="quiet icon"
              aria-label={`Undo ${label}`}
              title="Undo"
              onClick={() => onRemove(at)}
            >
              <Undo2 />
            </button>
          </div>
        ))}
        {panel && (
          <>
            <fieldset>
              <legend>How to continue</legend>
              <label className="choice">
                <input
                  type="radio"
                  name="how"
                  checked={!isDirect}
                  disabled={!panel.has_command}
                  onChange={() => set({ direct: false, provider: undefined })}
                />
                <span>
                  Run the agent’s code
                  {!panel.has_command && <span className="muted"> (this session has no command)</span>}
                </span>
              </label>
              <label className="choice">
                <input type="radio" name="how" checked={isDirect} onChange={() => set({ direct: true })} />
                Ask the model directly
              </label>
            </fieldset>
            <details open={panel.problem && !panel.distrust ? true : undefined}>
              <summary>More options</summary>
              {text("base_url", "Base URL", "The step’s own server")}
              <label className="field">
                Provider
                <select
                  value={options.provider ?? ""}
                  onChange={(event) => set({ provider: event.target.value || undefined })}
                >
                  <option value="">The step’s own</option>
                  {panel.families.map((name) => (
                    <option key={name}>{name}</option>
                  ))}
                </select>
              </label>
              <label className="field">
                Most live steps
                <input
                  type="number"
                  min={1}
                  placeholder="50"
                  value={options.max_steps ?? ""}
                  onChange={({ target }) =>
                    set({ max_steps: target.value ? Math.floor(target.valueAsNumber) : undefined })
                  }
                />
              </label>
              {text("name", "Name", `The parent’s, then @${step}`)}
              {flag("allow_masks", "Send masks where a secret is unknown")}
            </details>
          </>
        )}
      </div>
      {panel && (
        <div className="go">
          {panel.warnings.map((warning) => (
            <Notice key={warning} level="warning">
              <Sentence text={forThisPage(warning)} />
            </Notice>
          ))}
          {panel.distrust && (
            <Notice level="warning">
              <Sentence text={panel.distrust} />
              {flag("trust", "I trust this record")}
            </Notice>
          )}
          {panel.problem && (options.trust || !panel.distrust) && (
            <Notice level="error">
              <Sentence text={forThisPage(panel.problem)} />
            </Notice>
          )}
          {error && <Failure error={error} />}
          {panel.plan && (
            <p className="muted">
              <Sentence text={panel.plan} /> Live calls may cost money.
            </p>
          )}
          <button
            type="button"
            className="primary"
            disabled={!isReady || !panel.plan}
            onClick={() => onStart()}
          >
            <Play /> Continue from step {step}
          </button>
        </div>
      )}
    </aside>
  );
}
