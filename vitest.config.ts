import { defineConfig } from "vitest/config";
import { BaseSequencer } from "vitest/node";

const LONGEST =
  /spark|combination|lifecycle|test\/web|sign-on|protocol|very-large|memory|examples|guides|kill|endurance/;

/** A long file that started last would keep one core busy, and the others idle. */
class LongestFirst extends BaseSequencer {
  override async sort(files) {
    return (await super.sort(files)).sort((a, b) => +LONGEST.test(b.moduleId) - +LONGEST.test(a.moduleId));
  }
}

// `npm run test:unit` sets the mode "unit".
export default defineConfig(({ mode }) => ({
  test: {
    include: [mode === "unit" ? "test/**/*.unit.test.ts" : "test/**/*.test.ts"],
    // It builds the project twice more and needs the registry, so it has a command of its own.
    exclude: process.env.INSTALL ? [] : ["test/cli/install.test.ts"],
    globalSetup: mode === "unit" ? "test/support/unit-setup.ts" : "test/support/setup.ts",
    // Generous, because on Arm some servers run under emulation. No test asserts on speed.
    testTimeout: 600_000,
    hookTimeout: 300_000,
    // One more than two cores, since much of a test is waiting for a server.
    maxWorkers: 3,
    // Loading the source anew for each file takes a tenth of the time. So a worker's files share its browser.
    isolate: false,
    restoreMocks: true,
    unstubEnvs: true,
    sequence: { sequencer: LongestFirst },
  },
}));
