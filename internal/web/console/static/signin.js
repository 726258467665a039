// Signs in with the password of an address such as https://name:TOKEN@host/console/. A browser would send that only after
// a Basic challenge, and such a challenge would hide this page from everyone else.
"use strict";

const given = new URL(document.baseURI).password;
const form = document.getElementById("sign-in");
form.action = location.origin + form.getAttribute("action"); // the next page's address must have no password
if (given && "typed" in form.dataset) {
  form.elements.token.value = decodeURIComponent(given);
  form.submit();
}
