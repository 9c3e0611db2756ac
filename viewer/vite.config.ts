import { defineConfig } from "vite";

// One script and one stylesheet, which Python puts inside a single page to serve or to export.
export default defineConfig({
  define: { "process.env.NODE_ENV": '"production"' },
  build: {
    outDir: "../context_time_machine/web/static",
    emptyOutDir: true,
    target: ["chrome123", "firefox121", "safari17.5"],
    license: { fileName: "LICENSES.md" },
    lib: {
      entry: "src/main.tsx",
      formats: ["iife"],
      name: "viewer",
      fileName: () => "viewer.js",
      cssFileName: "viewer",
    },
    rolldownOptions: { checks: { moduleLevelDirective: false } },
  },
});
