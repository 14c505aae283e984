import js from "@eslint/js";
import globals from "globals";

// A .mjs file runs in Node, and a .js file in a page.
export default [
  js.configs.recommended,
  { files: ["**/*.mjs"], languageOptions: { globals: globals.node } },
  { files: ["**/*.js"], languageOptions: { globals: globals.browser } },
];
