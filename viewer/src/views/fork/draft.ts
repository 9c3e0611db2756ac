import { useState } from "react";
import { server } from "../../api/server";
import type { Edit, ForkOrder } from "../../api/types";
import { recall, remember } from "../../storage";

export type Options = Omit<ForkOrder, "step" | "edits">;

export interface LabelledEdit {
  edit: Edit;
  label: string;
}

/** It outlasts a reload, but stays out of the address, since it may be long and private. */
function useKept<T>(key: string, initial: T) {
  const [value, setValue] = useState<T>(() => JSON.parse(recall("sessionStorage", key) ?? "null") ?? initial);
  function keep(next: T) {
    remember("sessionStorage", key, JSON.stringify(next));
    setValue(next);
  }
  return [value, keep] as const;
}

export const useOptions = (id: string) => useKept<Options>(`options.${id}`, {});

export function useEdits(id: string, step: number) {
  const [listed, keep] = useKept<LabelledEdit[]>(`edits.${id}.${step}`, []);
  const edits = listed.map((each) => each.edit);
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
