import { History, Moon, Sun } from "lucide-react";
import { type ReactNode, useState } from "react";
import { report } from "../api/source";
import { recall, remember } from "../storage";

const root = document.documentElement;
root.dataset.theme = recall("localStorage", "theme") ?? "system";

function isDarkNow(): boolean {
  const { theme } = root.dataset;
  return theme === "dark" || (theme !== "light" && matchMedia("(prefers-color-scheme: dark)").matches);
}

function ThemeButton() {
  const [isDark, setDark] = useState(isDarkNow);
  function toggle() {
    root.dataset.theme = isDarkNow() ? "light" : "dark";
    remember("localStorage", "theme", root.dataset.theme);
    setDark(isDarkNow());
  }
  const label = `Switch to the ${isDark ? "light" : "dark"} theme`;
  return (
    <button type="button" className="quiet icon" aria-label={label} title={label} onClick={toggle}>
      {isDark ? <Sun /> : <Moon />}
    </button>
  );
}

export function TopBar({ home, children }: { home: string; children?: ReactNode }) {
  const Home = report ? "span" : "a";
  return (
    <header className="top-bar">
      <Home className="brand" href={report ? undefined : "#/"}>
        <History /> {home}
      </Home>
      {children ?? <span className="spacer" />}
      <ThemeButton />
    </header>
  );
}
