/** Where a step is in a sorted list, or else where the next one is. */
export function placeOf(steps: readonly number[], step: number): number {
  let [low, high] = [0, steps.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if ((steps[middle] ?? 0) < step) low = middle + 1;
    else high = middle;
  }
  return low;
}

export function holds(steps: readonly number[], step: number): boolean {
  return steps[placeOf(steps, step)] === step;
}

export function clamp(value: number, least: number, most: number): number {
  return Math.max(least, Math.min(most, value));
}

/** Round numbers from 0 that reach `top` in about so many parts. */
export function ticksUpTo(top: number, parts: number): number[] {
  const rough = Math.max(1, top / parts);
  const power = 10 ** Math.floor(Math.log10(rough));
  const gap = power * ([1, 2, 5].find((each) => each * power >= rough) ?? 10);
  return Array.from({ length: Math.floor(top / gap) + 1 }, (_, at) => at * gap);
}

/** Places in the list to label on an axis: the first, and those of round step numbers. */
export function labelledPlaces(steps: readonly number[], parts: number): number[] {
  const round = ticksUpTo(steps.at(-1) ?? 0, parts).map((step) => placeOf(steps, step));
  return [...new Set([0, ...round.filter((place) => place >= steps.length / parts / 3)])];
}
