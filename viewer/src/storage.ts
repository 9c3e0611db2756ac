// A browser may refuse storage, as some do for a page that was opened from a file.
type Place = "localStorage" | "sessionStorage";

export function recall(place: Place, key: string): string | null {
  try {
    return window[place].getItem(`timemachine.${key}`);
  } catch {
    return null;
  }
}

export function remember(place: Place, key: string, value: string): void {
  try {
    window[place].setItem(`timemachine.${key}`, value);
  } catch {
    // It then lasts as long as the page does.
  }
}
