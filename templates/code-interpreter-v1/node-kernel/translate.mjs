// Turns a cell, which may be TypeScript and may import and export, into a script.
import { createRequire } from "node:module";
import { Parser } from "acorn";

export const IMPORT = "__importModule";

const require = createRequire(import.meta.url);

function withoutTypes(code) {
  const options = { transforms: ["typescript"], disableESTransforms: true, keepUnusedImports: true };
  return require("sucrase").transform(code, options).code;
}

function importAsDeclarations(node) {
  const attributes = node.attributes.map(({ key, value }) => `${key.raw ?? key.name}: ${value.raw}`);
  const module = `await ${IMPORT}(${node.source.raw}, { with: { ${attributes} } })`;
  const declarations = node.specifiers.map(({ type, local, imported }) => {
    if (type === "ImportNamespaceSpecifier") return `${local.name} = ${module}`;
    return `{ ${imported?.raw ?? imported?.name ?? "default"}: ${local.name} } = ${module}`;
  });
  return `const ${declarations.join(", ") || `{} = ${module}`};`;
}

// Each edit is [start, end, replacement].
function editsOf(node) {
  switch (node.type) {
    case "ImportDeclaration":
      return [[node.start, node.end, importAsDeclarations(node)]];
    case "ExportNamedDeclaration":
    case "ExportDefaultDeclaration":
      return [[node.start, node.declaration?.start ?? node.end, ";"]];
    default:
      return [];
  }
}

// A cell may export what an earlier one declared.
class CellParser extends Parser {
  checkLocalExport() {}
}

function withoutModuleSyntax(code) {
  const tokens = [];
  const program = CellParser.parse(code, {
    ecmaVersion: "latest",
    allowImportExportEverywhere: true,
    allowAwaitOutsideFunction: true,
    onToken: tokens,
  });
  const dynamicImports = tokens
    .filter(({ type }, i) => type.keyword === "import" && tokens[i + 1].type.label === "(")
    .map(({ start, end }) => [start, end, IMPORT]);
  const edits = [...program.body.flatMap(editsOf), ...dynamicImports].sort((a, b) => b[0] - a[0]);
  return edits.reduce((text, [start, end, replacement]) => {
    const sameLines = text.slice(start, end).replace(/[^\n]/g, "");
    return text.slice(0, start) + replacement + sameLines + text.slice(end);
  }, code);
}

export function translate(code, language) {
  const script = language === "typescript" ? withoutTypes(code) : code;
  return /\b(import|export)\b/.test(script) ? withoutModuleSyntax(script) : script;
}
