import { useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { source } from "../../api/source";
import type { FileRow, FilesPanel } from "../../api/types";
import { Failure, Notice, Sentence, Waiting } from "../../components/Notice";
import { PAGE, PagedList } from "../../components/VirtualList";
import { classes } from "../../format";

const TONES = { added: "good", modified: "caution", deleted: "bad" } as const;
const LINE_KINDS: Record<string, string> = { "+": "added", "-": "removed", " ": "same" };
const ROW_HEIGHT = 30;
const MOST_IN_VIEW = 6;

interface Place {
  id: string;
  step: number;
  version: string;
}

export function ChangeTag({ change }: { change: FileRow["change"] }) {
  return <span className={classes("tag", TONES[change])}>{change}</span>;
}

export function FileChanges({ panel, ...place }: Place & { panel: FilesPanel }) {
  const { id, step, version } = place;
  const [chosen, choose] = useState<{ at: number; row?: FileRow }>({ at: 0, row: panel.rows[0] });
  return (
    <>
      {panel.notes.map((note) => (
        <Notice key={note} level="warning">
          <Sentence text={note} />
        </Notice>
      ))}
      {panel.total === 0 && panel.notes.length === 0 && (
        <p className="empty">No file changed in this step.</p>
      )}
      {panel.total > 0 && (
        <>
          <PagedList
            className="file-list"
            role="group"
            aria-label="Changed files"
            style={{ height: ROW_HEIGHT * Math.min(panel.total, MOST_IN_VIEW) + 1 }}
            count={panel.total}
            rowHeight={ROW_HEIGHT}
            isEven
            queryKey={["files", id, step]}
            version={version}
            known={{ offset: 0, rows: panel.rows }}
            load={async (page) => (await source.files(id, step, page)).rows}
          >
            {(row, at) =>
              row && (
                <button
                  type="button"
                  className="quiet file"
                  aria-pressed={at === chosen.at}
                  onClick={() => choose({ at, row })}
                >
                  <ChangeTag change={row.change} />
                  <span className="clipped mono" title={row.path}>
                    {row.path}
                  </span>
                  <span className="clipped muted" title={row.remarks}>
                    {row.remarks}
                  </span>
                </button>
              )
            }
          </PagedList>
          <Diff key={chosen.at} {...place} at={chosen.at} row={chosen.row} />
        </>
      )}
    </>
  );
}

function Diff({ id, step, version, at, row }: Place & { at: number; row?: FileRow }) {
  const queryKey = ["diff", id, step, version, at];
  const { data, error } = useQuery({
    queryKey,
    queryFn: () => source.diff(id, step, at, { offset: 0, count: 4 * PAGE }),
  });
  if (error) return <Failure error={error} />;
  if (!data) return <Waiting>Comparing the file…</Waiting>;
  if (data.total === 0)
    return <p className="empty">There is no text to compare{row?.remarks && ` (${row.remarks})`}.</p>;
  return (
    <PagedList
      className="raw"
      role="region"
      aria-label="Diff"
      tabIndex={0}
      count={data.total}
      rowHeight={19}
      queryKey={queryKey}
      known={{ offset: 0, rows: data.lines }}
      load={async (page) => (await source.diff(id, step, at, page)).lines}
    >
      {(line, number) =>
        line === undefined ? undefined : (
          <div className={classes("text mono diff-line", number > 1 && LINE_KINDS[line.charAt(0)])}>
            {line}
          </div>
        )
      }
    </PagedList>
  );
}
