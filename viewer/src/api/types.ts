import type { Readable } from "openapi-typescript-helpers";
import type { components } from "./schema";

// As the client gives them, which is with lists for tuples.
type Schemas = Readable<components["schemas"]>;

export type AlignedStep = Schemas["AlignedStep"];
export type ContextHead = Schemas["ContextHead"];
export type ContextPanel = Schemas["ContextPanel"];
export type ContextRow = Schemas["ContextRow"];
export type DiffPage = Schemas["DiffPage"];
export type DivergencePanel = Schemas["DivergencePanel"];
export type DraftLine = Schemas["DraftLine"];
export type DraftPanel = Schemas["DraftPanel"];
export type Edit = Schemas["OrderedEdit"];
export type ExportQuery = Schemas["ExportQuery"];
export type FactEvent = Schemas["FactEvent"];
export type FactPanel = Schemas["FactPanel"];
export type FileRow = Schemas["FileRow"];
export type FilesPanel = Schemas["FilesPanel"];
export type ForkOrder = Schemas["ForkOrder"];
export type ForkResult = Schemas["ForkResult"];
export type Item = Schemas["Item"];
export type JobStatus = Schemas["JobStatus"];
export type Lane = Schemas["Lane"];
export type Marked = Schemas["Marked"];
export type OfflineReport = Schemas["OfflineReport"];
export type Overview = Schemas["Overview"];
export type Parts = Schemas["Parts"];
export type Piece = Schemas["Piece"];
export type SessionRow = Schemas["SessionRow"];
export type SideRow = Schemas["SideRow"];
export type StepRow = Schemas["StepRow"];
export type Stretch = Schemas["Stretch"];

export const STATUSES = ["recording", "completed", "failed", "incomplete", "unreadable"] as const;
export type SessionStatus = (typeof STATUSES)[number];

export const STRATEGIES = ["oldest-first", "sliding-window", "local-global"] as const;

/** A session, as it was or under a simulated limit. */
export interface Subject {
  id: string;
  limit?: number;
  strategy?: (typeof STRATEGIES)[number];
}

export interface Page {
  offset: number;
  count: number;
}

/** What both a server and an exported page can answer. */
export interface Source {
  overview(subject: Subject): Promise<Overview>;
  steps(subject: Subject, page: Page): Promise<StepRow[]>;
  context(subject: Subject, step: number, message?: number): Promise<ContextPanel>;
  rows(subject: Subject, step: number, page: Page, whole?: boolean): Promise<ContextRow[]>;
  files(id: string, step: number, page: Page): Promise<FilesPanel>;
  diff(id: string, step: number, place: number, page: Page): Promise<DiffPage>;
  fact(subject: Subject, text: string, regex: boolean): Promise<FactPanel>;
}
