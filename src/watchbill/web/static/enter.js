// A browser sends its cookie to every port of a host, so the cookie counts only with a key that
// this origin alone can read. Following a link cannot send that key, and gets an empty page with
// this script, which asks again with it.
//
// The request blocks the parser on purpose. The answer then loads as the page itself would, with
// its scripts, its anchor, and the place that Back returns to.
"use strict";

{
  const signingIn = location.pathname === "/sign-in";
  const request = new XMLHttpRequest();
  request.open(signingIn ? "POST" : "GET", location.href, false);
  request.setRequestHeader("x-csrf-token", localStorage.getItem("key") ?? "");
  request.send();
  if (signingIn && request.status === 200) {
    localStorage.setItem("key", request.responseText);
    location.replace("/");
  } else {
    const isPage = request.getResponseHeader("content-type").startsWith("text/html");
    history.replaceState(history.state, "", request.responseURL + location.hash);
    document.write(isPage ? "" : "<plaintext>", request.responseText);
  }
}
