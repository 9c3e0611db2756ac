import { offlineSource } from "./offline";
import { serverSource } from "./server";
import type { OfflineReport } from "./types";

/** Null unless this page is an exported file. */
export const report: OfflineReport | null = JSON.parse(
  document.getElementById("report")?.textContent ?? "null",
);

export const source = report ? offlineSource(report) : serverSource;
