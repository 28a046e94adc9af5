// Runs `step` now, and then `seconds` after each run while the tab is in view, until the signal.
// Gives a function that asks for a run at once. Runs never overlap, so no old answer comes last.
export function poll(signal, seconds, step) {
  let isWanted = true;
  let wake = () => {};
  const refresh = () => {
    isWanted = true;
    wake();
  };
  document.addEventListener("visibilitychange", () => document.hidden || refresh(), { signal });
  signal.addEventListener("abort", () => wake());
  (async () => {
    while (!signal.aborted) {
      const isDue = isWanted || !document.hidden;
      isWanted = false;
      if (isDue) await step();
      if (isWanted || signal.aborted) continue;
      await new Promise((resolve) => {
        wake = resolve;
        setTimeout(resolve, seconds * 1000);
      });
    }
  })();
  return refresh;
}

// A browser opens six connections to a server, and a guest that stalls must not hold them.
export const within = (signal, seconds) =>
  AbortSignal.any([signal, AbortSignal.timeout(seconds * 1000)]);
