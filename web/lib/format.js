export function bytes(count) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  let value = Number(count);
  while (value >= 1024 && units.length > 1) {
    value /= 1024;
    units.shift();
  }
  return `${Number(value.toFixed(value < 10 ? 1 : 0))} ${units[0]}`;
}

export const mebibytes = (count) => bytes(count * 2 ** 20);

export const percent = (value) => `${Math.round(value)}%`;

export const size = ({ cpuCount, memoryMB }) => `${cpuCount} vCPU · ${mebibytes(memoryMB)}`;

// With the date, unless that is today's.
export function moment(text) {
  const time = new Date(text);
  const isToday = time.toDateString() === new Date().toDateString();
  return time.toLocaleString(
    undefined,
    isToday ? { timeStyle: "medium" } : { dateStyle: "medium", timeStyle: "short" },
  );
}

// Controls and marks of direction are spelt out, so that one name cannot pose as another.
export function visible(text) {
  return text.replace(
    /[\p{Cc}\p{Bidi_Control}]/gu,
    (mark) => `\\u{${mark.codePointAt(0).toString(16)}}`,
  );
}
