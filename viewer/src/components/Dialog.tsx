import { X } from "lucide-react";
import { type ReactNode, useId, useLayoutEffect, useRef } from "react";
import { classes } from "../format";

interface Props {
  title: string;
  wide?: boolean;
  onClose: () => void;
  children: ReactNode;
}

export function Dialog({ title, wide, onClose, children }: Props) {
  const element = useRef<HTMLDialogElement>(null);
  const heading = useId();
  useLayoutEffect(() => {
    const dialog = element.current;
    dialog?.showModal();
    dialog?.querySelector<HTMLElement>("textarea, input, footer button")?.focus();
    // Closing, unlike removing, gives the focus back to what opened it.
    return () => dialog?.close();
  }, []);
  return (
    <dialog ref={element} className={classes(wide && "wide")} aria-labelledby={heading} onCancel={onClose}>
      <div className="dialog-title">
        <h2 id={heading}>{title}</h2>
        <button type="button" className="quiet icon" aria-label="Close" onClick={onClose}>
          <X />
        </button>
      </div>
      {children}
    </dialog>
  );
}

interface ActionProps {
  label: string;
  tone?: "primary" | "danger";
  isBusy: boolean;
  onClose: () => void;
}

export function DialogActions({ label, tone = "primary", isBusy, onClose }: ActionProps) {
  return (
    <footer>
      <button type="button" onClick={onClose}>
        Cancel
      </button>
      <button type="submit" className={tone} disabled={isBusy}>
        {label}
      </button>
    </footer>
  );
}
