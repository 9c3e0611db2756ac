import { ChevronLeft, ChevronRight } from "lucide-react";
import { useState } from "react";
import { count } from "../format";
import { clamp, placeOf } from "../steps";

interface Props {
  steps: number[];
  place: number;
  travel: (place: number) => void;
}

export function StepPicker({ steps, place, travel }: Props) {
  const [typed, setTyped] = useState<string>();
  function commit() {
    if (typed && /^\d+$/.test(typed.trim()))
      travel(clamp(placeOf(steps, Number(typed)), 0, steps.length - 1));
    setTyped(undefined);
  }
  const arrow = (move: number, label: string, Icon: typeof ChevronLeft) => (
    <button
      type="button"
      className="icon"
      aria-label={label}
      title={`${label} (${move < 0 ? "←" : "→"})`}
      disabled={steps[place + move] === undefined}
      onClick={() => travel(place + move)}
    >
      <Icon />
    </button>
  );
  return (
    <div className="step-picker">
      {arrow(-1, "Previous step", ChevronLeft)}
      {arrow(1, "Next step", ChevronRight)}
      <label>
        Step
        <input
          inputMode="numeric"
          aria-label="Step"
          style={{ width: `${String(steps.at(-1)).length + 2.4}ch` }}
          value={typed ?? steps[place]}
          onChange={(event) => setTyped(event.target.value)}
          onFocus={(event) => event.target.select()}
          onBlur={commit}
          onKeyDown={(event) => event.key === "Enter" && event.currentTarget.blur()}
        />
      </label>
      <span className="muted">of {count(steps.at(-1) ?? 0)}</span>
    </div>
  );
}
