import { useMutation, useQuery } from "@tanstack/react-query";
import type { FormEvent } from "react";
import { server } from "../../api/server";
import type { Edit, ForkOrder } from "../../api/types";
import { Dialog, DialogActions } from "../../components/Dialog";
import { Failure } from "../../components/Notice";

export type Editing =
  { kind: "edit" | "insert"; position: number; role?: string } | { kind: "set"; position?: undefined };

interface Props {
  id: string;
  order: ForkOrder;
  editing: Editing;
  make: (edit: Edit) => Promise<void>;
  onClose: () => void;
}

export function EditDialog({ id, order, editing, make, onClose }: Props) {
  const { kind, position } = editing;
  const current = useQuery({
    queryKey: ["draft text", id, order, position],
    queryFn: () => server.draftText(id, order, position ?? 0),
    enabled: kind === "edit",
  });
  const save = useMutation({ mutationFn: make });
  function submit(event: FormEvent<HTMLFormElement>) {
    event.preventDefault();
    save.mutate({ kind, position, ...Object.fromEntries(new FormData(event.currentTarget)) });
  }
  if (current.isLoading) return null;
  const titles = {
    edit: `Edit message ${position}`,
    insert: `Add a message at ${position}`,
    set: "Set the model or a parameter",
  };
  const error = current.error ?? save.error;
  return (
    <Dialog title={titles[kind]} wide={kind !== "set"} onClose={onClose}>
      <form onSubmit={submit}>
        {kind === "set" ? (
          <>
            <label className="field">
              Name or JSON path, such as model, temperature or reasoning.effort
              <input name="path" defaultValue="model" required />
            </label>
            <label className="field">
              Value: a model’s name, or else JSON
              <input name="text" required />
            </label>
          </>
        ) : (
          <label className="field">
            Text
            <textarea
              name="text"
              rows={12}
              defaultValue={kind === "edit" ? current.data?.text : ""}
              required
              onKeyDown={(event) => {
                if (event.key === "Enter" && (event.ctrlKey || event.metaKey))
                  event.currentTarget.form?.requestSubmit();
              }}
            />
          </label>
        )}
        {editing.kind === "edit" && editing.role === "assistant" && (
          <p className="muted">
            This is only what the message says. A tool call in it stays as it is: edit the call’s result, or
            drop the message.
          </p>
        )}
        {kind === "insert" && (
          <label className="field">
            Role
            <select name="role">
              <option>user</option>
              <option>assistant</option>
              <option>system</option>
            </select>
          </label>
        )}
        {error && <Failure error={error} />}
        <DialogActions label="Apply" isBusy={save.isPending} onClose={onClose} />
      </form>
    </Dialog>
  );
}
