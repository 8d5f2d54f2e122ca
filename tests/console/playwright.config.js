// Run by scripts/console. Every spec runs against a bus without authentication, and one with it.

import { defineConfig } from "@playwright/test";

export default defineConfig({
  testMatch: "*.spec.js",
  outputDir: "results",
  reporter: "list",
  forbidOnly: Boolean(process.env.CI),
  workers: 1,
  timeout: 120_000,
  expect: { timeout: 15_000 },
  use: {
    viewport: { width: 1280, height: 800 },
    locale: "en-GB",
    timezoneId: "UTC",
    actionTimeout: 15_000,
    screenshot: "only-on-failure",
    launchOptions: {
      executablePath: process.env.CHROMIUM,
      args: ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-sync"],
    },
  },
  projects: [{ name: "open", testIgnore: "sign-in.spec.js" }, { name: "signed-in" }],
});
