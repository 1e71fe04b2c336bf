/* A feature test as old configure scripts write them: it calls a function that it never declares. */
int main(void) {
    return getpid() > 0 ? 0 : 1;
}
