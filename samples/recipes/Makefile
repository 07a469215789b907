# Patches an object file between `nvcc -c` and the link.
ARCH ?= sm_90
NVCC ?= nvcc
SASSOPT ?= sassopt

app: main.o sparse.opt.o
	$(NVCC) -arch=$(ARCH) -o $@ $^

%.opt.o: %.o %.toml
	$(SASSOPT) patch $< --launch $*.toml -o $@

%.o: %.cu
	$(NVCC) -arch=$(ARCH) -c -o $@ $<

.PRECIOUS: %.o
