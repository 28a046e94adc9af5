// The token is never a cookie. A browser would send that by itself, also to a forwarded port of the
// same host, and a preview on the same site could replace it.
const KEY = "airlock-session";

export const session = {
  token: localStorage.getItem(KEY),
  onEnd() {},
  onChangeInAnotherTab() {},

  keep(token) {
    this.token = token;
    localStorage.setItem(KEY, token);
  },

  forget(reason) {
    if (localStorage.getItem(KEY) === this.token) localStorage.removeItem(KEY);
    this.token = null;
    this.onEnd(reason);
  },
};

addEventListener("storage", () => {
  if (localStorage.getItem(KEY) === session.token) return;
  session.token = localStorage.getItem(KEY);
  session.onChangeInAnotherTab();
});
