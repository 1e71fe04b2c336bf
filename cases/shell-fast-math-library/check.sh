# Loading a library that was built with -ffast-math must not change the program's own arithmetic.
set -eu

echo 'int answer(void) { return 42; }' > library.c
cat > program.c <<'END'
#include <float.h>
int answer(void);
int main(void) {
    volatile double least = DBL_MIN;
    return answer() == 42 && least / 2 > 0 ? 0 : 1;
}
END

cc -shared -fPIC -ffast-math library.c -o libfast.so
cc program.c ./libfast.so -o program
if ! ./program; then
    echo "error: subnormal numbers are flushed to zero once the library is loaded" >&2
    exit 1
fi
