import type { ReactNode } from "react";

export interface Bar {
  good: number;
  bad: number;
  title: string;
}

export const MOST_BARS = 20;

/** The latest bar is on the right. */
export function Bars({ bars, label }: { bars: Bar[]; label: string }): ReactNode {
  const most = Math.max(1, ...bars.map(({ good, bad }) => good + bad));
  // A few records among millions must still show.
  const heightOf = (value: number): number => value && Math.max(6, (value / most) * 94);
  return (
    <svg className="bars" role="img" aria-label={label} viewBox={`0 0 ${MOST_BARS} 100`} preserveAspectRatio="none">
      <rect className="floor" y={98} width={MOST_BARS} height={2} />
      {bars.map(({ good, bad, title }, index) => {
        const x = MOST_BARS - bars.length + index + 0.15;
        return (
          <g key={index}>
            <title>{title}</title>
            <rect x={x} width={0.7} y={100 - heightOf(good)} height={heightOf(good)} />
            <rect className="bad" x={x} width={0.7} y={100 - heightOf(good) - heightOf(bad)} height={heightOf(bad)} />
          </g>
        );
      })}
    </svg>
  );
}

/** Needs two points or more, each a time and a value. */
export function Curve({ points, label }: { points: [number, number][]; label: string }): ReactNode {
  const start = points[0]![0];
  const end = points.at(-1)![0];
  const most = Math.max(1, ...points.map(([, value]) => value));
  const line = points
    .map(([time, value]) => `${((time - start) / (end - start)) * 100},${99 - (value / most) * 95}`)
    .join(" ");
  return (
    <svg className="curve" role="img" aria-label={label} viewBox="0 0 100 100" preserveAspectRatio="none">
      <polygon points={`0,100 ${line} 100,100`} />
      <polyline points={line} />
    </svg>
  );
}
