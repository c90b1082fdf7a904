import type { ReactNode } from "react";

const TODAY = new Intl.DateTimeFormat(undefined, { timeStyle: "short" });
const THIS_YEAR = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric" });
const EARLIER = new Intl.DateTimeFormat(undefined, { dateStyle: "medium" });
const TO_THE_SECOND = new Intl.DateTimeFormat(undefined, { timeStyle: "medium" });
const IN_FULL = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });

/** `at` is in milliseconds since 1970. */
export function Time({ at, withSeconds }: { at: number; withSeconds?: boolean }): ReactNode {
  const [date, now] = [new Date(at), new Date()];
  if (Number.isNaN(date.getTime())) return null;
  const ofOtherDays = date.getFullYear() === now.getFullYear() ? THIS_YEAR : EARLIER;
  const [today, otherwise] = withSeconds ? [TO_THE_SECOND, IN_FULL] : [TODAY, ofOtherDays];
  return (
    <time dateTime={date.toISOString()} title={IN_FULL.format(date)}>
      {(date.toDateString() === now.toDateString() ? today : otherwise).format(date)}
    </time>
  );
}
