import { command } from "hotplate";

// To have its data checked and described, run `npm install zod`, and add `input: z.object({ name: z.string() })`.
command("Greet", { about: "Greets someone by name." }, ({ name }: { name: string }) => `Hello, ${name}!`);
