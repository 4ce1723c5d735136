import js from "@eslint/js";

export default [
  js.configs.recommended,
  {
    // The page's files are joined into one script, so they share a scope, which tsc checks.
    languageOptions: { sourceType: "script" },
    rules: {
      "no-undef": "off",
      "no-unused-vars": ["error", { vars: "local" }],
      eqeqeq: "error",
      "prefer-const": ["error", { destructuring: "all" }],
      "no-eval": "error",
      "no-restricted-properties": [
        "error",
        ...["innerHTML", "outerHTML", "insertAdjacentHTML"].map((property) => ({
          property,
          message: "Users' text must stay text.",
        })),
      ],
    },
  },
  { files: ["check/*.js", "eslint.config.js"], languageOptions: { sourceType: "module" } },
];
