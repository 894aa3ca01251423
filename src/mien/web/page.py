"""The page: its tabs, and what stands above and below them."""

from importlib.util import find_spec

import gradio as gr

from mien.web.edit import EditTab
from mien.web.markup import views
from mien.web.storage import FILE_HOURS, MOST_UPLOAD_BYTES, RUN_DAYS, Visitor
from mien.web.tools import inspect_tab, morph_tab, upscale_tab
from mien.web.train import TrainTab
from mien.web.widgets import Updates, kept, on, view

# Gradio's own themes name web fonts.
THEME = gr.themes.Base(
    primary_hue="teal", neutral_hue="stone", font=["system-ui", "sans-serif"], font_mono=["ui-monospace", "monospace"]
).set(
    button_primary_background_fill="*primary_700",
    button_primary_background_fill_hover="*primary_800",
    button_primary_text_color="white",
    color_accent="*primary_600",
    slider_color="*primary_600",
)


def page() -> gr.Blocks:
    # Without analytics Gradio also leaves out its check for a newer version.
    with gr.Blocks(title="mien", analytics_enabled=False) as blocks:
        view(views.heading())
        with gr.Tabs(overflow_behavior="wrap") as tabs:
            with gr.Tab("Edit", id="edit") as tab:
                edit = EditTab(blocks.load, tab)
            with gr.Tab("Train") as tab:
                if find_spec("torch"):
                    TrainTab(tab, tabs, edit)
                else:
                    view(views.alert('training needs PyTorch; from mien\'s folder, run: pip install ".[train]"'))
            with gr.Tab("Morph"):
                morph_tab(blocks.load)
            with gr.Tab("Upscale"):
                upscale_tab(blocks.load)
            with gr.Tab("Inspect"):
                inspect_tab()
        with gr.Row(elem_id="terms"):
            view(views.terms(MOST_UPLOAD_BYTES // 10**9, FILE_HOURS, RUN_DAYS), scale=4)
            erase = gr.Button("Delete all my files now", size="sm", scale=0, min_width=190)
        alert, erased = view(), kept(False)

        def erase_all(visitor: Visitor, confirmed: bool) -> Updates:
            visitor.storage.delete(visitor.entries() if confirmed else [])
            return {erased: confirmed}

        asking = "() => confirm('Delete your uploads, results, training runs and models?')"
        on([erase.click], erase_all, [erased], [alert, erased], js=asking)
        erased.change(None, erased, js="erased => { if (erased) location.reload(); }")
    return blocks
