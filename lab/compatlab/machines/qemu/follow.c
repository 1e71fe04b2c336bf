/* Preloaded into every process of an emulated cell, native ones included. A program for the ELF
 * machine MACHINE is started through the script EMULATE, unless its variables exempt it.
 *
 * These functions may run between vfork and exec, so they use no memory but the stack. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <elf.h>
#include <fcntl.h>
#include <limits.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

typedef char *const *words;
typedef int exec_call(const char *, words, words);
typedef int spawn_call(pid_t *, const char *, const posix_spawn_file_actions_t *,
                       const posix_spawnattr_t *, words, words);

/* By whether they search PATH. */
static exec_call *real_exec[2];
static spawn_call *real_spawn[2];

__attribute__((constructor)) static void find_real_calls(void) {
  if (real_spawn[1]) return;
  real_exec[0] = (exec_call *)dlsym(RTLD_NEXT, "execve");
  real_exec[1] = (exec_call *)dlsym(RTLD_NEXT, "execvpe");
  real_spawn[0] = (spawn_call *)dlsym(RTLD_NEXT, "posix_spawn");
  real_spawn[1] = (spawn_call *)dlsym(RTLD_NEXT, "posix_spawnp");
}

static int count(words list) {
  int length = 0;
  while (list && list[length]) length++;
  return length;
}

static int is_program(const char *path) {
  struct stat status;
  return stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0;
}

/* Puts the program's real path in `found`. */
static int locate(const char *name, int search, char *found) {
  if (!search || strchr(name, '/')) return is_program(name) && realpath(name, found);
  const char *folder = getenv("PATH");
  if (!folder) folder = "/bin:/usr/bin";
  for (;;) {
    size_t length = strcspn(folder, ":");
    char path[length + strlen(name) + 3];
    char *end = length ? mempcpy(path, folder, length) : stpcpy(path, ".");
    stpcpy(stpcpy(end, "/"), name);
    if (is_program(path)) return realpath(path, found) != NULL;
    if (!folder[length]) return 0;
    folder += length + 1;
  }
}

static int is_for_guest(const char *path) {
  Elf64_Ehdr header;
  int file = open(path, O_RDONLY | O_CLOEXEC);
  if (file < 0) return 0;
  int whole = read(file, &header, sizeof header) == sizeof header;
  close(file);
  return whole && !memcmp(header.e_ident, ELFMAG, SELFMAG) && header.e_machine == MACHINE;
}

/* Fills `command`, which has room for four more words than `argv`, if the program is the guest's. */
static int redirect(const char *name, int search, words argv, words envp, char *found,
                    char **command) {
  find_real_calls();
  for (int i = count(envp); i--;)
    if (!strcmp(envp[i], "COMPATLAB_NATIVE=1")) return 0;
  if (!locate(name, search, found) || !is_for_guest(found)) return 0;
  int length = count(argv);
  *command++ = EMULATE;
  *command++ = length ? argv[0] : found;
  *command++ = found;
  for (int i = 1; i < length; i++) *command++ = argv[i];
  *command = NULL;
  return 1;
}

static int exec(const char *name, int search, words argv, words envp) {
  char found[PATH_MAX], *command[count(argv) + 4];
  if (redirect(name, search, argv, envp, found, command))
    return real_exec[0](EMULATE, command, envp);
  return real_exec[search](name, argv, envp);
}

static int spawn(pid_t *pid, const char *name, int search, const posix_spawn_file_actions_t *files,
                 const posix_spawnattr_t *settings, words argv, words envp) {
  char found[PATH_MAX], *command[count(argv) + 4];
  if (redirect(name, search, argv, envp, found, command))
    return real_spawn[0](pid, EMULATE, files, settings, command, envp);
  return real_spawn[search](pid, name, files, settings, argv, envp);
}

static int exec_list(const char *name, int search, int has_envp, const char *first, va_list rest) {
  va_list again;
  va_copy(again, rest);
  int length = 1;
  while (va_arg(again, char *)) length++;
  va_end(again);
  char *argv[length + 1];
  argv[0] = (char *)first;
  for (int i = 1; i <= length; i++) argv[i] = va_arg(rest, char *);
  return exec(name, search, argv, has_envp ? va_arg(rest, words) : environ);
}

int execve(const char *path, words argv, words envp) { return exec(path, 0, argv, envp); }
int execv(const char *path, words argv) { return exec(path, 0, argv, environ); }
int execvpe(const char *name, words argv, words envp) { return exec(name, 1, argv, envp); }
int execvp(const char *name, words argv) { return exec(name, 1, argv, environ); }

#define LIST_CALL(call, search, has_envp)                        \
  int call(const char *name, const char *first, ...) {           \
    va_list rest;                                                \
    va_start(rest, first);                                       \
    int result = exec_list(name, search, has_envp, first, rest); \
    va_end(rest);                                                \
    return result;                                               \
  }
LIST_CALL(execl, 0, 0)
LIST_CALL(execle, 0, 1)
LIST_CALL(execlp, 1, 0)

int posix_spawn(pid_t *pid, const char *path, const posix_spawn_file_actions_t *files,
                const posix_spawnattr_t *settings, words argv, words envp) {
  return spawn(pid, path, 0, files, settings, argv, envp);
}

int posix_spawnp(pid_t *pid, const char *name, const posix_spawn_file_actions_t *files,
                 const posix_spawnattr_t *settings, words argv, words envp) {
  return spawn(pid, name, 1, files, settings, argv, envp);
}
