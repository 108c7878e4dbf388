// Parses the host of a URL to its one canonical text. Every function here gives undefined for an invalid host.

const { decode, encode } = require("url/percent");

const FORBIDDEN_IN_HOST = /[\0\t\n\r #/:<>?@[\\\]^|]/;
const FORBIDDEN_IN_DOMAIN = /[^!-~]|[#%/:<>?@[\\\]^|]/;
const ENDS_IN_NUMBER = /(?:^|\.)(?:\d+|0x[\da-f]*)\.?$/;
// Encoding a label takes time quadratic in its length. DNS itself allows 63 bytes.
const MAX_UNICODE_LABEL = 1000;

function parseIpv4Number(part) {
  if (/^0x[\da-f]*$/.test(part)) return Number.parseInt(`0${part.slice(2)}`, 16);
  if (/^0[0-7]*$/.test(part)) return Number.parseInt(part, 8);
  return /^[1-9]\d*$/.test(part) ? Number(part) : Number.NaN;
}

function parseIpv4(text) {
  const numbers = text.replace(/\.$/, "").split(".").map(parseIpv4Number);
  const last = numbers.pop();
  if (numbers.length > 3 || !numbers.every((number) => number < 256) || !(last < 256 ** (4 - numbers.length))) return;
  const address = numbers.reduce((sum, number, i) => sum + number * 256 ** (3 - i), last);
  return [24, 16, 8, 0].map((shift) => (address >>> shift) & 255).join(".");
}

function parseIpv6(text) {
  const hexOnly = text.replace(/(?<=:)\d+(?:\.\d+){3}$/, (dotted) => {
    if (parseIpv4(dotted) !== dotted) return dotted;
    return Uint8Array.from(dotted.split(".")).toHex().replace(/..../, "$&:");
  });
  const [before, after, extra] = hexOnly.split("::").map((half) => (half ? half.split(":") : []));
  const zeros = 8 - before.length - (after?.length ?? 0);
  if (extra || (after ? zeros < 1 : zeros !== 0)) return;
  const groups = [...before, ...new Array(zeros).fill("0"), ...(after ?? [])];
  if (!groups.every((group) => /^[\da-f]{1,4}$/i.test(group))) return;
  const full = groups.map((group) => Number.parseInt(group, 16).toString(16)).join(":");
  const runs = [...full.matchAll(/(?:^|:)0(?::0)+(?::|$)/g)];
  const zeroCount = (run) => run[0].replaceAll(":", "").length;
  const longest = runs.sort((a, b) => zeroCount(b) - zeroCount(a))[0];
  return `[${longest ? `${full.slice(0, longest.index)}::${full.slice(longest.index + longest[0].length)}` : full}]`;
}

/** RFC 3492. */
function encodePunycode(label) {
  const points = Array.from(label, (character) => character.codePointAt(0));
  const digit = (value) => "abcdefghijklmnopqrstuvwxyz0123456789"[value];
  const basic = label.replace(/[^ -~]/g, "");
  let output = basic && `${basic}-`;
  let [handled, previous, delta, bias] = [basic.length, 128, 0, 72];
  for (const current of [...new Set(points.filter((point) => point >= 128))].sort((a, b) => a - b)) {
    delta += (current - previous) * (handled + 1);
    for (const point of points) {
      if (point < current) delta++;
      if (point !== current) continue;
      let rest = delta;
      for (let k = 36; ; k += 36) {
        const threshold = Math.min(Math.max(k - bias, 1), 26);
        if (rest < threshold) break;
        output += digit(threshold + ((rest - threshold) % (36 - threshold)));
        rest = Math.floor((rest - threshold) / (36 - threshold));
      }
      output += digit(rest);
      delta = Math.floor(delta / (handled === basic.length ? 700 : 2));
      delta += Math.floor(delta / ++handled);
      for (bias = 0; delta > 455; bias += 36) delta = Math.floor(delta / 35);
      bias += Math.floor((36 * delta) / (delta + 38));
      delta = 0;
    }
    delta++;
    previous = current + 1;
  }
  return output;
}

function toAscii(domain) {
  if (/^[ -~]*$/.test(domain)) return domain.toLowerCase();
  const visible = domain.replace(/[\xad\u200b\u2060\ufeff\p{Variation_Selector}]/gu, "").normalize("NFKC");
  // One letter at a time, or a final capital sigma would become a different letter.
  const lower = Array.from(visible, (character) => character.toLowerCase()).join("");
  const labels = lower.normalize().split(/[.\u3002]/);
  if (labels.some((label) => /^\p{M}|[\p{C}\p{Z}\ufffd]/u.test(label) || label.length > MAX_UNICODE_LABEL)) return;
  return labels.map((label) => (/[^ -~]/.test(label) ? `xn--${encodePunycode(label)}` : label)).join(".");
}

/** `special` is true under the schemes whose hosts are domains, such as http. */
exports.parseHost = (text, special) => {
  if (text[0] === "[") return text.endsWith("]") ? parseIpv6(text.slice(1, -1)) : undefined;
  if (!special) return FORBIDDEN_IN_HOST.test(text) ? undefined : encode.opaque(text);
  const domain = toAscii(decode(text));
  if (!domain || FORBIDDEN_IN_DOMAIN.test(domain)) return;
  return ENDS_IN_NUMBER.test(domain) ? parseIpv4(domain) : domain;
};
