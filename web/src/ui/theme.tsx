import type { ReactNode } from "react";

const KEY = "harvester.theme";

export function applyStoredTheme(): void {
  document.documentElement.dataset.theme = localStorage.getItem(KEY) ?? "system";
}

export function ThemeChoice(): ReactNode {
  return (
    <select
      className="quiet"
      aria-label="Theme"
      defaultValue={document.documentElement.dataset.theme}
      onChange={({ target }) => (localStorage.setItem(KEY, target.value), applyStoredTheme())}
    >
      <option value="system">Auto</option>
      <option value="light">Light</option>
      <option value="dark">Dark</option>
    </select>
  );
}
