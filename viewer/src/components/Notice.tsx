import { useQueryClient } from "@tanstack/react-query";
import { CircleAlert, Info, KeyRound, LoaderCircle, TriangleAlert } from "lucide-react";
import type { ReactNode } from "react";
import { ApiError } from "../api/server";
import { setToken } from "../api/token";
import { capitalised } from "../format";

const ICONS = { error: CircleAlert, warning: TriangleAlert, note: Info };

export function Notice({ level, children }: { level: keyof typeof ICONS; children: ReactNode }) {
  const Icon = ICONS[level];
  return (
    <div className={`notice ${level}`} role={level === "error" ? "alert" : "note"}>
      <Icon />
      <div>{children}</div>
    </div>
  );
}

/** One of our own sentences, which marks commands as the terminal's do. */
export function Sentence({ text }: { text: string }) {
  // It may begin with the name of a file, whose case matters.
  const shown = /^[a-z]+ /.test(text) ? capitalised(text) : text;
  return shown.split(/`([^`]+)`/).map((piece, at) => (at % 2 ? <code key={at}>{piece}</code> : piece));
}

export function Failure({ error }: { error: Error }) {
  if (error instanceof ApiError && error.status === 401) return <TokenForm />;
  return (
    <Notice level="error">
      <Sentence text={error.message} />
    </Notice>
  );
}

export function Waiting({ children }: { children: ReactNode }) {
  return (
    <p className="waiting" role="status">
      <LoaderCircle className="spinning" /> {children}
    </p>
  );
}

function TokenForm() {
  const queries = useQueryClient();
  function submit(form: FormData) {
    const given = String(form.get("token")).trim();
    setToken(URL.canParse(given) ? (new URL(given).searchParams.get("token") ?? given) : given);
    queries.invalidateQueries();
  }
  return (
    <form className="empty" action={submit}>
      <KeyRound className="emblem" />
      <h2>This needs the server’s token</h2>
      <p>
        Paste the address that <code>timemachine serve</code> printed when it last started, or the token at
        its end.
      </p>
      <div className="line">
        <input name="token" type="password" aria-label="Token" autoComplete="off" size={32} required />
        <button type="submit" className="primary">
          Unlock
        </button>
      </div>
    </form>
  );
}
