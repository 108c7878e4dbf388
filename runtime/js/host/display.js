// display(x): hands the host an image or a file for the reply. The host checks it; here a path becomes its bytes.
const { getHostFunction } = require("host/calls");
const { made: created } = require("failures/rejections").helpers;

// The base64 of a JPEG also starts with a slash, but has no dot and is longer.
const isPath = (value) => typeof value === "string" && value.length < 1024 && /^(?!data:|\/9j\/)(\/|.*\.)/.test(value);
const isText = (block) => block?.type === "text";

async function show(values) {
  // A tool that gives several blocks often has a caption among them, and an MCP server's may be under `content`.
  const items = values.flatMap((value) => (Array.isArray(value?.content) ? value.content : value));
  const displayed = items.filter((item) => !isText(item));
  for (const item of displayed.length ? displayed : [undefined]) {
    const isFile = isPath(item) && !/^\w+:/.test(item);
    await getHostFunction("jsrepl.display")(
      isFile ? await getHostFunction("readFile")(item, { encoding: "base64" }) : item,
    );
  }
}

// So that a failure is reported when nothing awaits it.
exports.display = function display(...values) {
  return created(show(values));
};
