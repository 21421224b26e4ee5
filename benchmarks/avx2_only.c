// Hides AVX-512 and VNNI from a program, so that each of its libraries chooses the code for a CPU that has only
// AVX2. The benchmark's section `without_avx512` builds this file, and loads it with LD_PRELOAD.
//
// Libraries ask the CPU what it can do with the CPUID instruction. Linux can make that instruction raise SIGSEGV
// in one program: see ARCH_SET_CPUID in arch_prctl(2). The handler here answers in its place. Libraries ask only
// as they load, so the program then runs at full speed.

#define _GNU_SOURCE
#include <asm/prctl.h>
#include <cpuid.h>
#include <signal.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

// The instruction is the two bytes 0F A2. Its leaf 7 lists the newer features, in two subleaves.
enum { CPUID_OPCODE = 0xA20F, CPUID_BYTES = 2, FEATURES_LEAF = 7 };

static void allow_cpuid(int is_allowed) { syscall(SYS_arch_prctl, ARCH_SET_CPUID, is_allowed); }

static void answer_cpuid(int number, siginfo_t *info, void *context) {
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    if (info->si_code != SI_KERNEL || *(unsigned short *)registers[REG_RIP] != CPUID_OPCODE) {
        // This is a real fault. It happens again on return, and then ends the program as usual.
        signal(number, SIG_DFL);
        return;
    }
    unsigned leaf = registers[REG_RAX], subleaf = registers[REG_RCX], eax, ebx, ecx, edx;
    allow_cpuid(1);
    __cpuid_count(leaf, subleaf, eax, ebx, ecx, edx);
    allow_cpuid(0);
    if (leaf == FEATURES_LEAF && subleaf == 0) {
        ebx &= ~(bit_AVX512F | bit_AVX512DQ | bit_AVX512IFMA | bit_AVX512CD | bit_AVX512BW | bit_AVX512VL);
        ecx &= ~(bit_AVX512VBMI | bit_AVX512VBMI2 | bit_AVX512VNNI | bit_AVX512BITALG | bit_AVX512VPOPCNTDQ);
        edx &= ~(bit_AVX512VP2INTERSECT | bit_AVX512FP16 | bit_AMX_BF16 | bit_AMX_TILE | bit_AMX_INT8);
    } else if (leaf == FEATURES_LEAF && subleaf == 1) {
        // This subleaf has AVX-VNNI, AVX-512's BF16 and AVX10, and nothing that a CPU with only AVX2 needs.
        eax = ebx = ecx = edx = 0;
    }
    registers[REG_RAX] = eax;
    registers[REG_RBX] = ebx;
    registers[REG_RCX] = ecx;
    registers[REG_RDX] = edx;
    registers[REG_RIP] += CPUID_BYTES;
}

__attribute__((constructor)) static void start(void) {
    struct sigaction action = {.sa_sigaction = answer_cpuid, .sa_flags = SA_SIGINFO};
    sigaction(SIGSEGV, &action, NULL);
    allow_cpuid(0);
}
