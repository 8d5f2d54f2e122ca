// Run by scripts/console. The projects are a bus without authentication, one with it, and two nodes on Kafka and Postgres.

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
  projects: [
    { name: "open", testMatch: ["types.spec.js", "types-events.spec.js", "map.spec.js", "reference.spec.js", "subscriptions.spec.js"] },
    { name: "signed-in" },
    { name: "cluster", testMatch: ["health.spec.js", "rewind.spec.js", "finding.spec.js"] },
  ],
});
