import { keepPreviousData, useMutation, useQuery } from "@tanstack/react-query";
import { Search } from "lucide-react";
import { useState } from "react";
import { server } from "../../api/server";
import type { Edit } from "../../api/types";
import { Role } from "../../components/Badges";
import { Dialog } from "../../components/Dialog";
import { Failure, Waiting } from "../../components/Notice";
import { PAGE, PagedList } from "../../components/VirtualList";

interface Props {
  id: string;
  step: number;
  make: (edit: Edit) => Promise<void>;
  onClose: () => void;
}

export function RestoreDialog({ id, step, make, onClose }: Props) {
  const [search, setSearch] = useState("");
  const { data, error } = useQuery({
    queryKey: ["lost", id, step, search],
    queryFn: () => server.lost(id, step, { search, offset: 0, count: PAGE }),
    placeholderData: keepPreviousData,
    refetchInterval: ({ state }) => state.data?.is_whole === false && 1000,
  });
  const restore = useMutation({ mutationFn: make });
  const failure = error ?? restore.error;
  return (
    <Dialog title={`Messages that had left by step ${step}`} wide onClose={onClose}>
      <label className="search">
        <Search />
        <input
          type="search"
          aria-label="Search lost messages"
          placeholder="Search"
          value={search}
          onChange={(event) => setSearch(event.target.value)}
        />
      </label>
      {failure && <Failure error={failure} />}
      {!error && !data?.is_whole && <Waiting>Reading the run…</Waiting>}
      {data?.is_whole && data.total === 0 && (
        <p className="empty">
          {search ? "No lost message has those words." : "This agent had lost nothing by then."}
        </p>
      )}
      {data && data.total > 0 && (
        <PagedList
          className="lost-list"
          count={data.total}
          rowHeight={52}
          isEven
          queryKey={["lost", id, step, search]}
          version={data.total}
          known={{ offset: 0, rows: data.messages }}
          load={async (page) => (await server.lost(id, step, { search, ...page })).messages}
        >
          {(lost) =>
            lost && (
              <div className="draft-line">
                <Role role={lost.role} />
                <span className="draft-text">{lost.text}</span>
                <small className="muted">left at step {lost.left_at}</small>
                <button
                  type="button"
                  aria-label={`Restore message ${lost.position} of step ${lost.step}`}
                  disabled={restore.isPending}
                  onClick={() =>
                    restore.mutate({ kind: "restore", step: lost.step, position: lost.position })
                  }
                >
                  Restore
                </button>
              </div>
            )
          }
        </PagedList>
      )}
    </Dialog>
  );
}
