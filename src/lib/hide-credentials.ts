/** The login part of a URL. It runs to the last `@`, since a pasted password may hold any character unescaped. */
const LOGIN = /^((?:.*?:\/\/)|(?=[^/\\:]+:(?![/\\]))).*@/s;
const QUERY = /(:\/\/[^?]*\?).+/s;
const CREDENTIAL_NAME = "(?:password|passwd|pwd|passphrase|secret|token|key|authorization|cookie)";
/** In a connection string, such as `host=db password='a b'` or `Server=db;Pwd=a`. */
const SETTING = new RegExp(`(${CREDENTIAL_NAME}\\s*=\\s*)('[^']*'|"[^"]*"|[^\\s;]+)`, "gi");
const HEADER = new RegExp(`(${CREDENTIAL_NAME}:\\s+).+`, "is");

/**
 * For a text that was given in the wrong place and is repeated in a message: an address of any scheme, a connection
 * string or a header. It need not be well formed.
 */
export function hideCredentials(text: string): string {
  return text
    .replace(LOGIN, "$1[hidden]@")
    .replace(QUERY, "$1[hidden]")
    .replace(SETTING, "$1[hidden]")
    .replace(HEADER, "$1[hidden]");
}
