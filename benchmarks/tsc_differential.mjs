// Compares our output with tsc's as syntax trees, so that spacing, comments and spare punctuation do not count.
// Reads one JSON line a file, {path, output}, and prints one JSON line for each file that differs.
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { createInterface } from "node:readline";

const ts = createRequire(`${process.cwd()}/`)("typescript");
const compilerOptions = { target: "esnext", module: "esnext", verbatimModuleSyntax: true, removeComments: true };
const meaningfulFlags = ts.NodeFlags.BlockScoped | ts.NodeFlags.OptionalChain;

function isFiller(node) {
  if (ts.isEmptyStatement(node) || ts.isSemicolonClassElement(node)) return true;
  // tsc adds `export {}` to a module that has nothing else to mark it as one.
  return ts.isExportDeclaration(node) && !node.moduleSpecifier && node.exportClause.elements.length === 0;
}

function outline(code) {
  const file = ts.createSourceFile("output.js", code, ts.ScriptTarget.ESNext);
  const entries = file.parseDiagnostics.map((error) => ({ label: `error: ${error.messageText}`, at: error.start }));
  const visit = (node) => {
    if (ts.isParenthesizedExpression(node)) return visit(node.expression);
    const details = [ts.SyntaxKind[node.kind], node.flags & meaningfulFlags, node.operator, node.isTypeOnly];
    entries.push({ label: [...details, node === file ? "" : node.text].join(" "), at: node.pos });
    ts.forEachChild(node, visit, (list) => {
      for (const child of list) if (!isFiller(child)) visit(child);
    });
    entries.push({ label: "end", at: node.end });
  };
  visit(file);
  return entries;
}

const excerpt = (code, entry) => code.slice(entry?.at ?? 0).replace(/\s+/g, " ").slice(0, 120);

for await (const line of createInterface({ input: process.stdin })) {
  const { path, output } = JSON.parse(line);
  const expected = ts.transpileModule(readFileSync(path, "utf8"), { compilerOptions }).outputText;
  const [ours, theirs] = [outline(output), outline(expected)];
  const index = ours.findIndex((entry, i) => entry.label !== theirs[i]?.label);
  if (index >= 0) {
    console.log(JSON.stringify({ path, ours: excerpt(output, ours[index]), tsc: excerpt(expected, theirs[index]) }));
  }
}
