const grouped = new Intl.NumberFormat("en");
const shortened = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const moment = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

export const count = (value: number) => grouped.format(value);
export const compact = (value: number) => shortened.format(value);
export const when = (time: string) => moment.format(new Date(time));
export const plural = (value: number, noun: string) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
export const capitalised = (text: string) => text.charAt(0).toUpperCase() + text.slice(1);
export const spaced = (name: string) => name.replaceAll("_", " ");

export function percent(share: number): string {
  return share > 0 && share < 0.01 ? "<1%" : `${count(Math.round(share * 100))}%`;
}

export function classes(...names: unknown[]): string {
  return names.filter(Boolean).join(" ");
}
