// A browser may keep a page that was left, and show it again on Back without asking the server.

const isSignedIn = () => document.cookie.includes("stepsmith_signed_in=");

if (isSignedIn()) {
  addEventListener("pagehide", () => (document.documentElement.hidden = true));
  addEventListener("pageshow", () => {
    if (isSignedIn()) document.documentElement.hidden = false;
    else location.reload();
  });
}
