import { recall, remember } from "../storage";

// Not a cookie, which every other server on localhost would be sent too.
let unstored = "";

export function setToken(token: string): void {
  remember("localStorage", "token", token);
  unstored = recall("localStorage", "token") === token ? "" : token;
}

export function getToken(): string {
  return unstored || (recall("localStorage", "token") ?? "");
}

/** So that an address copied from the browser does not give it away. */
export function takeTokenFromAddress(): void {
  const token = new URLSearchParams(location.search).get("token");
  if (token !== null) {
    setToken(token);
    history.replaceState(null, "", location.pathname + location.hash);
  }
}
