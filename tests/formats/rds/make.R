# Writes the simulated objects in this folder. It needs Seurat 4 and SingleCellExperiment.
suppressMessages({library(Seurat); library(SingleCellExperiment)})
counts <- matrix((1:24) %% 5, 6, dimnames = list(paste0("Gene", 1:6), paste0("cell", 1:4)))
cells <- data.frame(
  cell_type = factor(c("T", "B", NA, "Müller")), age = c(1L, NA, 3L, 4L), note = c("a", NA, "c", "d"),
  row.names = colnames(counts)
)
x <- NormalizeData(CreateSeuratObject(counts, meta.data = cells), verbose = FALSE)
x[["integrated"]] <- CreateAssayObject(data = counts - 1)
x@commands <- list()
saveRDS(x, "seurat4.rds")
saveRDS(SingleCellExperiment(list(logcounts = log1p(counts), counts = counts), colData = cells), "sce.rds")
saveRDS(cells, "table.rds")

# Seurat 5 keeps one layer for each sample, without names, and marks what each one holds.
setClass("Assay5", representation(layers = "list", cells = "matrix", features = "matrix"))
layers <- list(counts.a = c(1, 3), counts.b = c(2, 4))
marks <- function(names, kept) sapply(kept, function(k) setNames(seq_along(names) %in% k, names))
genes <- list(counts.a = 1:6, counts.b = 2:6)
x@assays <- list(RNA = new(
  "Assay5",
  layers = Map(function(g, k) as(unname(counts[g, k]), "CsparseMatrix"), genes, layers),
  cells = marks(colnames(counts), layers), features = marks(rownames(counts), genes)
))
saveRDS(x, "split.rds")
