// The names that can follow `value.`, for completion. Through `jsrepl`, since a cell may have hidden `Object`.
/* biome-ignore-all lint/correctness/noUndeclaredVariables: `jsrepl` is a global of the guest */
(value) => {
  const names = [];
  for (let owner = jsrepl.Object(value); owner; owner = jsrepl.Object.getPrototypeOf(owner)) {
    if (owner.length > 1000) continue;
    names.push(
      ...jsrepl.Object.getOwnPropertyNames(owner).filter((name) => /^[\p{ID_Start}$_][\p{ID_Continue}$]*$/u.test(name)),
    );
  }
  return names.filter((name) => !name.startsWith("__"));
};
