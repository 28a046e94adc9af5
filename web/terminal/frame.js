// xterm.js, and its end of the talk with sandbox/terminal.js. Bytes travel as one character each.

// The server lets no page but the console frame this one.
const tell = (message) => parent.postMessage(message, "*");

function asBytes(text) {
  return Array.from(new TextEncoder().encode(text), (byte) => String.fromCharCode(byte)).join("");
}

function start({ Terminal, FitAddon }) {
  const terminal = new Terminal({
    fontFamily: 'ui-monospace, "SF Mono", Menlo, Consolas, "DejaVu Sans Mono", monospace',
    fontSize: 13,
    lineHeight: 1.2,
    scrollback: 5000,
    theme: { background: "#0d1117", foreground: "#e6edf3" },
    minimumContrastRatio: 4.5,
    linkHandler: { activate() {} }, // A guest's link stays text.
  });
  const fit = new FitAddon.FitAddon();
  terminal.loadAddon(fit);
  terminal.onData((text) => tell({ keys: asBytes(text) }));
  terminal.onBinary((keys) => tell({ keys }));

  // It has no size while another tab is shown.
  new ResizeObserver(() => {
    if (document.body.clientWidth === 0) return;
    if (!terminal.element) terminal.open(document.body);
    fit.fit();
    tell({ size: { cols: terminal.cols, rows: terminal.rows } });
  }).observe(document.body);

  addEventListener("message", ({ source, data }) => {
    if (source !== parent) return;
    if (data.begin) {
      terminal.reset();
      terminal.focus();
    } else {
      terminal.write(
        Uint8Array.from(data.output, (byte) => byte.charCodeAt(0)),
        () => tell({ isDrawn: true }),
      );
    }
  });
}

if ("Terminal" in window) start(window);
else tell({ isMissing: true });
