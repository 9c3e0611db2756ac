import { useMemo, useSyncExternalStore } from "react";

// The view lives in the address's fragment, which an exported file has too and no server is sent.
export const TABS = ["timeline", "facts", "divergence", "fork"] as const;
export type Tab = (typeof TABS)[number];

type Value = string | number | boolean | null | undefined;
export type Changes = Record<string, Value | string[]>;

export interface Route {
  id?: string;
  tab: Tab;
  params: URLSearchParams;
}

// Browsers ignore a page that rewrites its address too often, as a held arrow key would.
const ADDRESS_PAUSE = 350;

let fragment = location.hash;
let pause: number | undefined;
const listeners = new Set<() => void>();

function show(next: string) {
  fragment = next;
  for (const listener of listeners) listener();
}

function writeAddress() {
  if (location.hash !== fragment) history.replaceState(null, "", fragment);
}

window.addEventListener("popstate", () => show(location.hash));
for (const leaving of ["click", "keyup"]) window.addEventListener(leaving, writeAddress, true);

function parse(text: string): Route {
  const [path = "", query] = text.slice(1).split(/\?(.*)/s);
  const [, kind, id, tab] = path.split("/");
  return {
    id: kind === "session" && id ? (new URLSearchParams(`id=${id}`).get("id") ?? id) : undefined,
    tab: TABS.find((each) => each === tab) ?? "timeline",
    params: new URLSearchParams(query),
  };
}

export function useRoute(): Route {
  const text = useSyncExternalStore(
    (listener) => {
      listeners.add(listener);
      return () => listeners.delete(listener);
    },
    () => fragment,
  );
  return useMemo(() => parse(text), [text]);
}

export function hrefOf({ id, tab, params }: Route, changes: Changes = {}): string {
  const next = new URLSearchParams(params);
  for (const [name, value] of Object.entries(changes)) {
    next.delete(name);
    for (const each of [value].flat()) {
      if (each || each === 0) next.append(name, each === true ? "1" : String(each));
    }
  }
  const path = id === undefined ? "#/" : `#/session/${encodeURIComponent(id)}/${tab}`;
  return next.size ? `${path}?${next}` : path;
}

export function sessionHref(id: string, tab: Tab = "timeline", changes: Changes = {}): string {
  return hrefOf({ id, tab, params: new URLSearchParams() }, changes);
}

/** Another tab of this session, with what the tabs share: the step, the facts and any limit. */
export function tabHref(route: Route, tab: Tab, changes: Changes = {}): string {
  return hrefOf(
    { ...route, tab },
    { ...NO_PASSAGE, raw: null, files: null, job: null, at: null, ...changes },
  );
}

export const NO_PASSAGE = { message: null, span: null, tool: null };

/** A new entry in the browser's history. */
export function go(href: string): void {
  writeAddress();
  history.pushState(null, "", href);
  show(href);
}

/** Changes the view in place. */
export function change(changes: Changes): void {
  show(hrefOf(parse(fragment), changes));
  if (pause === undefined) {
    writeAddress();
    pause = window.setTimeout(() => {
      pause = undefined;
      writeAddress();
    }, ADDRESS_PAUSE);
  }
}

export function numberIn(params: URLSearchParams, name: string): number | undefined {
  const text = params.get(name);
  return text && /^-?\d{1,15}$/.test(text) ? Number(text) : undefined;
}
