#include <cstdio>

const char* run_sparse(int count);

int main() {
    const char* error = run_sparse(1 << 20);
    puts(error ? error : "done");
    return error != nullptr;
}
