import createClient from "openapi-fetch";
import type { paths } from "./schema";
import { getToken } from "./token";
import type { ExportQuery, ForkOrder, Page, SessionStatus, Source, Subject } from "./types";

export class ApiError extends Error {
  constructor(
    message: string,
    readonly status: number,
  ) {
    super(message);
  }
}

const client = createClient<paths>();
client.use({
  onRequest({ request }) {
    if (/^[!-~]+$/.test(getToken())) request.headers.set("authorization", `Bearer ${getToken()}`);
  },
});

async function answer<T>(asked: Promise<{ data?: T; error?: { error: string }; response: Response }>) {
  const { data, error, response } = await asked.catch(() => {
    throw new ApiError("The server does not answer. Is `timemachine serve` still running?", 0);
  });
  if (!response.ok || data === undefined) {
    throw new ApiError(error?.error ?? `The server answered ${response.status}.`, response.status);
  }
  return data;
}

function about<P, Q>({ id, limit, strategy }: Subject, path: P, query: Q) {
  return { params: { path: { id, ...path }, query: { limit, strategy, ...query } } };
}

export const serverSource: Source = {
  overview: (subject) => answer(client.GET("/api/viewer/{id}/overview", about(subject, {}, {}))),
  steps: (subject, page) => answer(client.GET("/api/viewer/{id}/steps", about(subject, {}, page))),
  context: (subject, n, message) =>
    answer(client.GET("/api/viewer/{id}/context/{n}", about(subject, { n }, { message }))),
  rows: (subject, n, page, whole) =>
    answer(client.GET("/api/viewer/{id}/context/{n}/rows", about(subject, { n }, { ...page, whole }))),
  files: (id, n, query) =>
    answer(client.GET("/api/viewer/{id}/files/{n}", { params: { path: { id, n }, query } })),
  diff: (id, n, place, query) =>
    answer(client.GET("/api/viewer/{id}/files/{n}/{place}", { params: { path: { id, n, place }, query } })),
  fact: (subject, fact_text, regex) =>
    answer(client.POST("/api/viewer/{id}/fact", { ...about(subject, {}, {}), body: { fact_text, regex } })),
};

export const server = {
  sessions: (query: Page & { search?: string; status?: SessionStatus; outcome?: string }) =>
    answer(client.GET("/api/sessions", { params: { query } })),

  importFiles(files: File[]) {
    const form = new FormData();
    for (const file of files) form.append("file", file);
    return answer(client.POST("/api/sessions", { body: {}, bodySerializer: () => form }));
  },

  delete: (id: string) => answer(client.DELETE("/api/session/{id}", { params: { path: { id } } })),

  export: (id: string, body: ExportQuery) =>
    answer(client.POST("/api/session/{id}/export", { params: { path: { id } }, body, parseAs: "blob" })),

  raw: (id: string, n: number) =>
    answer(client.GET("/api/viewer/{id}/context/{n}/raw", { params: { path: { id, n } } })),

  versus: (a: string, b: string) =>
    answer(client.GET("/api/viewer/{a}/versus/{b}", { params: { path: { a, b } } })),

  sideBySide: (a: string, b: string, n: number, query: Page & { unfolded: boolean }) =>
    answer(client.GET("/api/viewer/{a}/versus/{b}/{n}", { params: { path: { a, b, n }, query } })),

  lost: (id: string, n: number, query: Page & { search: string }) =>
    answer(client.GET("/api/viewer/{id}/lost/{n}", { params: { path: { id, n }, query } })),

  draft: (id: string, body: ForkOrder) =>
    answer(client.POST("/api/viewer/{id}/draft", { params: { path: { id } }, body })),

  draftLines: (id: string, body: ForkOrder, query: Page) =>
    answer(client.POST("/api/viewer/{id}/draft/lines", { params: { path: { id }, query }, body })),

  draftText: (id: string, body: ForkOrder, position: number) =>
    answer(
      client.POST("/api/viewer/{id}/draft/text/{position}", { params: { path: { id, position } }, body }),
    ),

  startFork: (id: string, body: ForkOrder) =>
    answer(client.POST("/api/session/{id}/fork", { params: { path: { id } }, body })),

  runningForks: () => answer(client.GET("/api/forks")),

  fork: (job_id: string) => answer(client.GET("/api/fork/{job_id}", { params: { path: { job_id } } })),

  stopFork: (job_id: string) =>
    answer(client.POST("/api/fork/{job_id}/stop", { params: { path: { job_id } } })),
};
