import { useEffect, useState, type ReactNode } from "react";

const THEMES = { "light dark": "System theme", light: "Light theme", dark: "Dark theme" };

export function Theme(): ReactNode {
  const [theme, setTheme] = useState(localStorage.getItem("theme") ?? "light dark");
  useEffect(() => {
    document.body.dataset.theme = theme;
    localStorage.setItem("theme", theme);
  }, [theme]);
  return (
    <select aria-label="Theme" className="quiet" value={theme} onChange={({ target }) => setTheme(target.value)}>
      {Object.entries(THEMES).map(([value, label]) => (
        <option key={value} value={value}>
          {label}
        </option>
      ))}
    </select>
  );
}
