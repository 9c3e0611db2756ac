import { useState } from "react";
import { server } from "../../api/server";
import type { Edit } from "../../api/types";
import { recall, remember } from "../../storage";

export interface LabelledEdit {
  edit: Edit;
  label: string;
}

/** A step's edits. They outlast a reload, but stay out of the address, since they may be long and private. */
export function useEdits(id: string, step: number) {
  const key = `edits.${id}.${step}`;
  const [listed, setListed] = useState<LabelledEdit[]>(() =>
    JSON.parse(recall("sessionStorage", key) ?? "[]"),
  );
  const edits = listed.map((each) => each.edit);
  function keep(next: LabelledEdit[]) {
    remember("sessionStorage", key, JSON.stringify(next));
    setListed(next);
  }
  return {
    listed,
    edits,
    remove: (at: number) => keep(listed.toSpliced(at, 1)),
    /** Fails, and keeps nothing, if the edit cannot be made. */
    async add(edit: Edit) {
      const panel = await server.draft(id, { step, edits: [...edits, edit] });
      keep([...listed, { edit, label: panel.edits.at(-1) ?? edit.kind }]);
      return panel;
    },
  };
}
